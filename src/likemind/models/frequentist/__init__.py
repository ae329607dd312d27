"""The context-aware cluster model of Haddad et al. (2015)."""
