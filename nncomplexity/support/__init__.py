"""What any program needs: errors, files, progress, sizes, the machine and CSV files."""
