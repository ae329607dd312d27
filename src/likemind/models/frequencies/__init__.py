"""The parts of the frequentist model: its tables of counts, and the memberships that fill them."""
