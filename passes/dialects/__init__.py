"""Moving a design from one FINN to another."""
