# An n8n workflow. In its Webhook node choose POST, Header Auth with the name X-Api-Key, and to respond with a "Respond to
# Webhook" node. Put that node after the one that saves, and have it answer {"ticket": …}. N8N_URL is the production URL.
tools:
  - name: leave_message
    description: Leave a message for the staff, who will call back
    profile: plain
    url: ${N8N_URL}
    auth: {type: api_key, name: X-Api-Key, value: "${N8N_KEY}"}
    effect: once
    identity: [message]
    undone_by: []
    execution:
      timeout_ms: 15000
      speak_during: {text: "One moment, I'm passing that on."}
    parameters:
      type: object
      properties:
        name: {type: string}
        message: {type: string}
        phone: {type: string, const: "{{from_number|withheld}}"}
      required: [name, message]
    response:
      # n8n also answers 200 when a workflow ends before it has saved anything.
      fail_when: [{path: ticket, absent: true, message: The message was not saved. Offer another way to reach us.}]
    guard:
      at_most: 3
      confirm: "I have: {message}. Shall I pass that on?"
