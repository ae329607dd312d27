"""The models of Degemmis et al. (2004), which use rule-learned profiles."""
