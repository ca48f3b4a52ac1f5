"""The Accuracy panel."""
