"""What a person or a job can ask for. The commands and the jobs only call these."""
