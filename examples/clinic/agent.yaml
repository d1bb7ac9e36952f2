# A clinic's whole agent, which docs/guide.md builds and explains.
timezone: America/Chicago
defaults:
  profile: plain # an ordinary API: the arguments go in the query or the body, with no wrapper
  auth: {type: bearer, token: "${CLINIC_TOKEN}"} # read from the environment
  times: utc # how the API writes times. The model works in Chicago's
  execution: {timeout_ms: 8000} # a caller will not wait longer
  sensitive: [born] # kept out of the log, in every tool's arguments and answers
tools:
  - name: recognise_caller
    url: ${CLINIC_URL}/patients?phone={{from_number}}
    method: GET
    internal: true
    execution: {trigger: call_start}
    response:
      hide: ["$.patients[*].id", "$.patients[*].born"]
    response_vars:
      - {name: first_name, json_path: "$.patients[*].first_name"}
  - name: verify_caller
    description: Check the caller's date of birth. Do this before anything about their own appointments
    url: ${CLINIC_URL}/patients?phone={{from_number}}
    method: GET
    parameters:
      properties:
        born: {type: string, format: date}
      required: [born]
    guard: {at_most: 3} # three guesses in a call
    response:
      select: ["$.patients[*].first_name"]
      fail_when:
        - {path: patients.0, absent: true, message: That date does not match. Ask for it again.}
    response_vars:
      - {name: patient_id, json_path: "$.patients[*].id"}
  - name: find_slots
    description: List the free slots on a day. Today is {{weekday}} {{today}}
    url: ${CLINIC_URL}/slots
    method: GET
    parameters:
      properties:
        date: {type: string, format: date}
      required: [date]
  - name: list_bookings
    description: List the caller's appointments
    url: ${CLINIC_URL}/patients/{{patient_id}}/bookings
    method: GET
    guard: {after: [verify_caller]}
  - name: book
    description: Book one of the slots that find_slots gave
    url: ${CLINIC_URL}/patients/{{patient_id}}/bookings
    parameters:
      properties:
        start: {type: string, format: date-time}
      required: [start]
    effect: once
    identity: [start, "{{patient_id}}"]
    undone_by: [{tool: cancel, by: [number]}]
    guard:
      after: [verify_caller]
      from:
        start: {tool: find_slots, path: slots}
      rules:
        - check: timestamp(args.start) > now + duration('2h')
          message: Appointments need two hours' notice. Offer a later one.
      confirm: Shall I book {start}?
    reconcile:
      tool: list_bookings
      found: body.bookings.filter(b, b.start == args.start)
    across_calls: {by: "{{patient_id}}", minutes: 60}
    response_vars:
      - {name: confirmation, json_path: number}
  - name: cancel
    description: Cancel one of the caller's appointments
    url: ${CLINIC_URL}/bookings/{number}
    method: DELETE
    parameters:
      properties:
        number: {type: string}
      required: [number]
    guard:
      after: [verify_caller]
      from: # never someone else's
        number:
          - {tool: list_bookings, path: "$.bookings[*].number"}
          - {tool: book, path: number}
      confirm: Shall I cancel booking {number}?
  - name: reschedule
    description: Move an appointment to one of the slots that find_slots gave
    parameters:
      properties:
        old: {type: string, description: The number of the booking to give up}
        start: {type: string, format: date-time}
      required: [old, start]
    steps:
      - {tool: book, arguments: {start: "{start}"}}
      - {tool: cancel, arguments: {number: "{old}"}}
  - name: write_summary
    url: ${CLINIC_URL}/notes
    effect: write
    internal: true
    execution: {trigger: call_end}
    request:
      body:
        phone: "{{from_number|withheld}}"
        patient: "{{patient_id|not verified}}"
        last_booked: "{{confirmation|none}}"
