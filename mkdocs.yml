site_name: mcmc-engine
site_dir: build/site
use_directory_urls: false # So that it can be read from the disk.
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/root_pages.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, CHANGELOG.md, mcmc_engine]

theme:
  name: readthedocs
  navigation_depth: 3
extra_css: [tables.css]

markdown_extensions:
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., kernels]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            heading_level: 2
            show_root_toc_entry: false
            show_bases: false
            show_source: false
            show_if_no_docstring: false
            merge_init_into_class: true
            separate_signature: true
            members_order: alphabetical
            filters: ["!^_"]

nav:
  - Home: index.md
  - Start: [install.md, first-model.md, workflow.md]
  - Coming from: [emcee: from-emcee.md, PyMC: from-pymc.md, Stan: from-stan.md, JAGS: from-jags.md]
  - Write a model: [models.md, supports.md, data.md, censoring.md, loops.md, solvers.md, derived-steps.md]
  - Sample and check: [methods.md, starts.md, gibbs.md, traces.md, predictions.md]
  - Scale up: [long-runs.md, large-data.md, many-fits.md, executors.md]
  - Without a chain: [direct.md, resampling.md, imbalance.md]
  - Reference:
      - API: [api/index.md, api/direct.md, api/resampling.md, api/imbalance.md]
      - logpdf.md
      - rng.md
      - functions.md
      - linear-algebra.md
      - complex.md
      - changelog.md
  - Speed: [benchmarks.md, benchmark-results.md]
  - Inside: [compiling.md, audit.md, architecture.md, store-format.md]
