"""What a job leaves behind: JUnit files and artifacts."""
