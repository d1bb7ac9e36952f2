tools: tools.yaml
env: {N8N_URL: "https://n8n.example/webhook/messages", N8N_KEY: not-a-real-key}
call: {from_number: "+15550100"}
steps:
  - about: the message is read back first
    invoke: leave_message
    turn: 1
    arguments: &first {name: Sam, message: Please call about my bill}
    expect: {error: needs_confirmation, requests: []}

  - invoke: leave_message
    turn: 2
    arguments: *first
    answer: {body: {ticket: 41}}
    expect:
      requests:
        - path: /webhook/messages
          headers: {x-api-key: not-a-real-key}
          body: {name: Sam, message: Please call about my bill, phone: "+15550100"}
      output: {ticket: 41}

  - invoke: leave_message
    turn: 3
    arguments: &second {name: Sam, message: And about parking}
    expect: {error: needs_confirmation}

  - about: a 200 with no ticket is not a success
    invoke: leave_message
    turn: 4
    arguments: *second
    answer: {body: {saved: false}}
    expect: {error: http_error}
