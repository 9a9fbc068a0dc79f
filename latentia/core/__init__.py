"""What every other package uses: checks, threads, progress, cancellation, random streams and compilation."""
