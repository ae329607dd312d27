"""The parts of `recurrent`."""
