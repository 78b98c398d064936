site_name: flatland-kit
use_directory_urls: false # So that a notebook finds its images.
theme:
  name: material
  font: false # Or every reader would fetch one from a third party.
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocs-jupyter: { include: ["*.ipynb"], include_source: true, cache: false }
extra_css: [site.css]
hooks: [utils/site_links.py]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, toc: { permalink: true }]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
exclude_docs: |
  runs/
  submission/
  __pycache__/
nav:
  - Home: README.md
  - Tutorial: tutorial.ipynb
  - Results: results.md
  - Guides:
      - guides/train.md
      - guides/evaluate.md
      - guides/compare.md
      - guides/observation.md
      - guides/learner.md
      - guides/loop.md
      - guides/python.md
      - guides/scale.md
      - guides/submit.md
      - guides/existing-code.md
  - Explanations:
      - explanations/scores.md
      - explanations/controls.md
      - explanations/reward.md
      - explanations/algorithms.md
      - explanations/planner.md
      - explanations/architecture.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/observations.md
      - reference/view.md
      - reference/metrics.md
      - reference/suites.md
      - reference/files.md
      - reference/glossary.md
