"""The rules that give a response its score, one file a rule."""
