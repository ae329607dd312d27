"""Business rules: their syntax, their effects on a catalogue, and lists that obey them."""
