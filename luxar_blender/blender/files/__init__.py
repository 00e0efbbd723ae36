"""Writing and validating output files."""
