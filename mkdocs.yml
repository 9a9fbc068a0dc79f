site_name: latentia
site_description: Bayesian models that find hidden groups in tables
strict: true

nav:
  - Home: index.md
  - Overview: overview.md
  - choosing.md
  - Notebooks:
      - Five minutes: notebooks/1-five-minutes.md
      - Sheng et al.: notebooks/2-sheng-2003.md
      - Hua et al.: notebooks/3-hua-2003.md
      - Your own model: notebooks/4-your-own-model.md
      - Comparing models: notebooks/5-comparing-models.md
      - A survey study: notebooks/6-a-survey-study.md
      - From counts to a figure: notebooks/7-from-counts-to-a-figure.md
  - Groups and biclusters:
      - groups.md
      - markers.md
      - biclusters.md
      - joint-biclusters.md
  - Latent variables:
      - latent-classes.md
      - latent-profiles.md
      - surveys.md
      - structure-search.md
      - latent-posterior.md
      - recipes.md
  - Judging a result:
      - diagnostics.md
      - comparing.md
      - priors.md
  - Tables in, results out:
      - data.md
      - saving.md
      - command-line.md
  - Reference:
      - api.md
      - coming-from.md
      - benchmarks.md
      - papers.md
      - data-sources.md
      - architecture.md
      - changelog.md

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

hooks: [docs/tools/outside_pages.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Types are in the signatures, and a distribution passes its parameters on to dist().
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            extensions: [docs/tools/api_page.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

extra_javascript:
  - javascripts/mathjax.js
  # The SVG build needs no fonts.
  - https://cdn.jsdelivr.net/npm/mathjax@3.2.2/es5/tex-svg.js
