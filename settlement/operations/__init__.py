"""What a person can ask for. The command line and the dashboard are thin fronts over these."""
