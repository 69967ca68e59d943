"""Learning from unlabelled text and from a pretrained teacher. Start reading at `lessons`."""
