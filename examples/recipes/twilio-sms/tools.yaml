# Twilio's Messages API, for an inbound call: it texts the caller from the number that they dialled.
tools:
  - name: text_caller
    description: Send the caller a text message, such as an address or a booking's details
    profile: plain
    url: https://api.twilio.com/2010-04-01/Accounts/${TWILIO_ACCOUNT_SID}/Messages.json
    auth: {type: basic, username: "${TWILIO_ACCOUNT_SID}", password: "${TWILIO_AUTH_TOKEN}"}
    effect: once
    identity: [text]
    undone_by: []
    execution: {timeout_ms: 8000}
    parameters:
      type: object
      properties:
        text: {type: string, maxLength: 320}
      required: [text]
    request:
      encoding: form
      # The model never chooses who gets it.
      body: {To: "{{from_number}}", From: "{{to_number}}", Body: "{text}"}
    response: {select: [status]}
    guard:
      at_most: 2
