site_name: durable_execution
site_description: An asyncio SDK for AWS Lambda durable functions
strict: true
hooks: [docs/site/hooks.py]
watch: [durable_execution, README.md, CONTRIBUTING.md]
exclude_docs: |
  /site/*
  !/site/style.css

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # or each page would fetch fonts from Google
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight, toc.follow]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # the anchors that GitHub makes

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            extensions: [unpack_typeddict, docs/site/signatures.py]
            line_length: 90
            separate_signature: true
            show_attribute_values: false
            show_bases: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true

nav:
  - Home: index.md
  - Tutorial:
      - An expense claim: getting-started.md
  - Recipes:
      - An approval: recipes/approval.md
      - A saga: recipes/saga.md
      - A subscription: recipes/subscription.md
      - A bulk job: recipes/bulk-job.md
      - An agent: recipes/agent.md
      - An HTTP API: recipes/http-api.md
      - An SQS trigger: recipes/sqs.md
  - Reference:
      - Basics:
          - Workflows: workflows.md
          - Steps: steps.md
          - Determinism: determinism.md
          - Testing: testing.md
          - Moving from AWS's SDK: migrating.md
      - Operations:
          - Waits and invokes: waits-and-invokes.md
          - Callbacks: callbacks.md
          - Wait for condition: wait-for-condition.md
          - Child contexts: child-contexts.md
          - Map and parallel: map-and-parallel.md
          - Bulk work: bulk.md
      - Staying open:
          - Messages: messages.md
          - Long-running workflows: long-running.md
          - Agents: agents.md
          - The message format: message-format.md
      - Stopping and undoing:
          - Cancellation: cancellation.md
          - Sagas and shields: sagas.md
          - Cancelling executions: cancelling-executions.md
          - Blocking code: blocking-code.md
      - Data:
          - Values: values.md
          - Errors: errors.md
          - Large values: large-values.md
          - Limits: limits.md
          - Cost: cost.md
      - In production:
          - Deploying: deploying.md
          - A first run on AWS: first-run.md
          - Changing code: changing-code.md
          - Client: client.md
          - Logging: logging.md
          - Observability: observability.md
          - Plugins: plugins.md
          - Connecting to Lambda: connection.md
          - Compatibility: compatibility.md
      - Tools:
          - Command line: cli.md
          - Show: show.md
          - Serve: serve.md
          - Templates and workers: serve-templates.md
      - API:
          - Modules: api.md
          - durable_execution: api/durable_execution.md
          - client: api/client.md
          - testing: api/testing.md
          - plugins: api/plugins.md
          - dynamodb: api/dynamodb.md
          - s3: api/s3.md
          - opentelemetry: api/opentelemetry.md
          - powertools: api/powertools.md
          - pydantic_ai: api/pydantic_ai.md
          - openai_agents: api/openai_agents.md
          - strands: api/strands.md
          - langgraph: api/langgraph.md
  - Internals:
      - Architecture: architecture.md
      - The local service: local-service.md
      - Performance: performance.md
      - Reliability: reliability.md
      - Conformance: conformance.md
