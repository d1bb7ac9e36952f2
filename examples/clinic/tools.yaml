# A clinic's three tools, each of which works by itself. README.md says how to run them.
defaults:
  secret: ${CLINIC_SECRET}
  execution:
    timeout_ms: 8000 # a caller will not wait longer
    retry: transient

tools:
  - name: search_appointments
    description: List the free appointment slots on a day
    url: ${CLINIC_URL}/appointments/search
    effect: read # a POST counts as a write unless it says otherwise
    parameters:
      type: object
      properties:
        date: {type: string, format: date, description: The day as YYYY-MM-DD}
      required: [date]

  - name: book_appointment
    description: Book a free slot for the caller
    url: ${CLINIC_URL}/appointments/book
    effect: once # however often the model asks, a slot is booked once
    identity: [slot]
    undone_by: [{tool: cancel_appointment, by: [number]}]
    parameters:
      type: object
      properties:
        slot: {type: string, description: A slot exactly as search_appointments gave it}
        name: {type: string, description: The caller's name}
        phone: {type: string, const: "{{from_number|unknown}}"} # hidden from the model
      required: [slot, name]
    guard: {at_most: 3} # in one call. agent.yaml has the other guards
    response_vars:
      - {name: confirmation, json_path: booking.number}
    execution:
      speak_during: {enabled: true, text: One moment while I book that.}

  - name: cancel_appointment
    description: Cancel a booking
    url: ${CLINIC_URL}/appointments/cancel
    effect: idempotent
    parameters:
      type: object
      properties:
        number: {type: string, description: The booking's number}
      required: [number]
