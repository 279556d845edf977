"""Text in and out: decoding, strict JSON, schemas, and the wording that messages share."""
