"""What reruns cases: search, triage, suite generation and fault coverage."""
