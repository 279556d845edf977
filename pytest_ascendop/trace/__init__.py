"""Records a reference once, as steps, and replays that record: plainly, or with the noise of an honest kernel."""
