"""User profiles learned as rules: behaviour features, PART, extractor and analyzer."""
