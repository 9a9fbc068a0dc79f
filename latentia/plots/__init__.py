"""What users see: figures drawn from plain labelled arrays, and the progress bar."""
