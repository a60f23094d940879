"""The voting-feature model of Trinh, Buffoni and Gallinari."""
