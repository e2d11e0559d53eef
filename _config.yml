title: Emotion in speech from few labels
author: the emonb authors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", _build, tests, emonb, dist]
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: force
  timeout: -1
  stderr_output: remove

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath, substitution]

sphinx:
  config:
    # Jupyter Book's own list also has sphinx_thebe, which we do not use and whose script fails on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_reference_style: author_year
    html_copy_source: false
    html_css_files: [emonb.css]
    html_static_path: [book/_static]
    html_context: {default_mode: light}
    html_theme_options:
      navbar_persistent: []
      use_download_button: false
      home_page_in_toc: true
    myst_heading_anchors: 3
    myst_substitutions: {repository: its repository}
    napoleon_use_ivar: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_execution_raise_on_error: true
    nitpick_ignore_regex: [["py:.*", ".*"]]
