openapi: 3.1.0
info:
  title: verdictd
  version: "1"
  description: >-
    Decides whether a URL is blocked, warned about or allowed. Only loopback peers are answered unless
    --allow-from names more; others get 403 on every route.

paths:
  /v1/decide:
    post:
      summary: Decide about one URL
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
      responses: &decided
        "200":
          description: The decision, whatever its verdict.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        4XX: &refused {$ref: "#/components/responses/Refused"}
        "500": &fault
          description: A fault of verdictd's own. A batch still has `decisions`, with an error for each item that failed.
          content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}}
        "503": &later {$ref: "#/components/responses/Later"}
    get:
      summary: Decide about one URL
      parameters:
        - {name: url, in: query, required: true, schema: {type: string}, example: "https://school.example/"}
        - {name: client, in: query, schema: &name {type: string, maxLength: 1024}}
        - {name: user, in: query, schema: *name}
        - {name: groups, in: query, schema: {type: array, maxItems: 1024, items: *name}}
      responses: *decided

  /v1/decide/batch:
    post:
      summary: Decide about many URLs
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [requests]
              properties:
                requests: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Request"}}
      responses:
        "200":
          description: In order. A bad item has an error in its place.
          content:
            application/json:
              schema:
                type: object
                required: [decisions]
                properties:
                  decisions:
                    type: array
                    items:
                      oneOf: [{$ref: "#/components/schemas/Decision"}, {$ref: "#/components/schemas/Error"}]
        4XX: *refused
        "500": *fault
        "503": *later

  /v1/auth/nginx:
    get:
      summary: For nginx auth_request
      parameters:
        - {name: X-Original-URL, in: header, required: true, schema: &text {type: string}}
        - {name: X-Real-IP, in: header, schema: *text}
      responses: &authorised
        "200":
          description: ALLOW. No body.
          headers: {X-Verdict: {required: true, schema: {const: ALLOW}}}
        "403":
          description: BLOCK, WARN, or a URL that can't be read.
          headers: {X-Verdict: {schema: {enum: [BLOCK, WARN]}}}
        "500":
          description: A fault of verdictd's own. Under `monitor`, this and a URL that can't be read get 200.

  /v1/auth/forwarded:
    get:
      summary: For Caddy forward_auth and Traefik ForwardAuth
      parameters:
        - &proto {name: X-Forwarded-Proto, in: header, schema: *text}
        - {name: X-Forwarded-Host, in: header, required: true, schema: *text}
        - {name: X-Forwarded-Uri, in: header, required: true, schema: *text}
        - &for {name: X-Forwarded-For, in: header, schema: *text}
      responses: *authorised

  /v1/auth/envoy/{path}:
    get:
      summary: For Envoy ext_authz
      description: Takes any method. The URL is the Host header and all that follows the prefix.
      parameters: [{name: path, in: path, required: true, schema: *text}, *proto, *for]
      responses: *authorised

  /v1/auth/squid:
    post:
      summary: For verdictd squid-helper
      description: Takes and gives the lines of Squid's helper protocol. Refused if sent through a proxy.
      requestBody: {required: true, content: {text/plain: {schema: *text}}}
      responses:
        "200": {description: One answer for each line.}
        4XX: *refused
        "503": *later

  /v1/feedback:
    post:
      summary: Store labels
      security: &token [{token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - {$ref: "#/components/schemas/Label"}
                - {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Label"}}
      responses:
        "200":
          description: The labels are on disk. A list is taken whole or not at all.
          content:
            application/json:
              schema: {type: object, required: [accepted], properties: {accepted: {type: integer}}}
        4XX: *refused
        "503": *later

  /v1/quality:
    get:
      summary: The figures behind the metrics, with counts and intervals
      security: *token
      responses:
        "200":
          description: By source, then window, then level and category. An undefined ratio is null.
          content:
            application/json:
              schema:
                type: object
                required: [feedback, audit]
                properties: {feedback: {type: object}, audit: {type: object}}
        4XX: *refused
        "503": *later

  /v1/audit:
    get:
      summary: Sampled decisions that wait for a label
      description: Label them from the top, and the estimate stays unbiased wherever you stop.
      security: *token
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 500}}
      responses:
        "200":
          description: The next items.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items: {type: object, required: [id, url], properties: {id: *text, url: *text}}
        4XX: *refused
        "503": *later

  /metrics:
    get:
      summary: For Prometheus
      responses: {"200": {description: The text exposition format., content: {text/plain: {schema: *text}}}}

  /healthz:
    get:
      summary: Whether the daemon is alive
      responses: {"200": {description: It is.}}

  /readyz:
    get:
      summary: Whether the daemon takes decisions
      responses: {"200": {description: It does.}, "503": {description: It is stopping or waits for a feed.}}

  /openapi.json:
    get:
      summary: This document
      responses: {"200": {description: This document.}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Refused:
      description: The request can't be used, or is past a limit that the message names.
      content: &error {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Later:
      description: Overload, or the database is unavailable. Nothing was stored.
      headers: {Retry-After: {schema: {type: integer}}}
      content: *error
  schemas:
    Error: {type: object, required: [error], properties: {error: *text}}
    Verdict: {enum: [ALLOW, WARN, BLOCK]}
    Request:
      type: object
      required: [url]
      properties:
        url:
          type: string
          description: A URL, or host, host/path or host:port. At most 64 KiB.
          examples: ["https://school.example/", "school.example:443"]
        client: {type: [string, "null"], maxLength: 1024, description: An IP address.}
        user: {type: [string, "null"], maxLength: 1024, description: The name that the proxy authenticated.}
        groups: {type: [array, "null"], maxItems: 1024, items: *name, description: The user's directory groups.}
    Decision:
      type: object
      required: [id, verdict, category, score, scores, reason, rule, group, url, model, policy]
      additionalProperties: false
      properties:
        id: {type: string, description: Send it with a label to hold the label against this verdict.}
        verdict: {$ref: "#/components/schemas/Verdict"}
        category: &maybe {type: [string, "null"]}
        score: {type: [number, "null"], minimum: 0, exclusiveMaximum: 1}
        scores:
          type: [object, "null"]
          description: A key for each of the model's categories. Null for a local host.
          additionalProperties: {type: number, minimum: 0, exclusiveMaximum: 1}
        reason: {enum: [whitelist, blacklist, default, feed, local, model, continued]}
        rule: *maybe
        group: *text
        url: {type: string, description: As it was sent.}
        model: *text
        policy: *text
        feed: {type: string, description: Only where a feed decided.}
        target: {type: string, description: Only where the decision is about a URL wrapped inside this one.}
        unenforced:
          type: object
          description: Only where a monitor mode or a continue pass let the URL through.
          properties: {verdict: {$ref: "#/components/schemas/Verdict"}, category: *maybe}
    Label:
      type: object
      required: [url, label]
      properties:
        url: {type: string, examples: ["https://school.example/"]}
        label: {type: string, examples: [benign], description: "`benign`, `unsure`, or a category of the model or the policy."}
        id: {type: [string, "null"], description: A decision's or an audit item's.}
