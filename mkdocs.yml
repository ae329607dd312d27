site_name: likemind
site_description: Find the recommender that works on your data, then serve it.
strict: true
validation:
  omitted_files: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/reference/generate.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences, toc]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: { show_root_heading: true, show_root_full_path: false, show_source: false }
nav:
  - index.md
  - Tutorials:
      - tutorials/researcher.md
      - tutorials/shop.md
  - Guides:
      - guides/data.md
      - guides/exports.md
      - guides/feedback.md
      - guides/benchmarking.md
      - guides/evaluation.md
      - guides/recommending.md
      - guides/placements.md
      - guides/rules.md
      - guides/models.md
      - guides/ranker.md
      - guides/sequences.md
      - guides/clusters.md
      - guides/profiles.md
      - guides/serving.md
      - guides/live-tests.md
      - guides/store.md
      - Visitors and browsers: guides/browser.md
      - guides/deployment.md
      - guides/scaling.md
      - guides/adding-a-model.md
  - Reference:
      - reference/python.md
      - reference/models.md
      - reference/cli.md
      - reference/http.md
  - The papers:
      - papers/haddad-2015.md
      - papers/degemmis-2004.md
  - benchmarks.md
  - architecture.md
