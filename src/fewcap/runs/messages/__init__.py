"""What a run tells the user: its work, its time, its notices and its report."""
