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
  - Data:
      - guides/data.md
      - guides/exports.md
      - guides/feedback.md
  - Comparing:
      - guides/benchmarking.md
      - guides/evaluation.md
      - guides/scaling.md
  - Models:
      - guides/recommending.md
      - guides/models.md
      - guides/sequences.md
      - guides/ranker.md
      - guides/clusters.md
      - guides/profiles.md
      - guides/adding-a-model.md
  - In a shop:
      - guides/placements.md
      - guides/rules.md
      - guides/serving.md
      - guides/browser.md
      - guides/live-tests.md
      - guides/store.md
      - guides/deployment.md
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
