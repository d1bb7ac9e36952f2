# The built-in clinic's tools.
defaults:
  secret: ${CLINIC_SECRET}
  args_only: true
  execution: {timeout_ms: 8000, retry: transient}

tools:
  - name: search_appointments
    description: List the free appointment slots on a day
    url: ${CLINIC_URL}/appointments/search
    effect: read
    parameters:
      type: object
      properties:
        date: {type: string, format: date, description: The day as YYYY-MM-DD}
      required: [date]

  - name: book_appointment
    description: Book a free slot for the caller
    url: ${CLINIC_URL}/appointments/book
    effect: once
    identity: [slot]
    undone_by: []
    parameters:
      type: object
      properties:
        slot: {type: string, format: date-time, description: A slot exactly as search_appointments gave it}
        minutes: {type: integer, enum: [15, 30], description: How long the visit takes}
        phone: {type: string, const: "{{from_number|unknown}}"}
      required: [slot]
    guard:
      from:
        slot: {tool: search_appointments, path: slots}
      confirm: Shall I book {slot}?
    response_vars:
      - {name: confirmation, json_path: booking.number}

  - name: text_confirmation
    description: Text the booking's number to the caller
    url: ${CLINIC_URL}/texts
    effect: write
    parameters:
      type: object
      properties:
        to: {type: string, const: "{{from_number}}"}
        booking: {type: string, const: "{{confirmation}}"}

  - name: check_insurance
    description: Check a policy. Its secret is wrong on purpose, to show a failure
    url: ${CLINIC_URL}/insurance
    effect: read
    secret: last-years-secret
    parameters:
      type: object
      properties:
        policy: {type: string, description: The number on the caller's card}
      required: [policy]

webhooks:
  - {url: "${CLINIC_URL}/events", secret: "${CLINIC_SECRET}", tools: [book_appointment, text_confirmation]}
  - {url: "${CLINIC_URL}/pager", secret: "${CLINIC_SECRET}", statuses: [unknown]}
