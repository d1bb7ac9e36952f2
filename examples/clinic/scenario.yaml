# One call to the clinic, against canned answers: midcall test scenario.yaml
# With a receiver running, CLINIC_URL and CLINIC_SECRET set, and --live --allow 127.0.0.1, it uses that instead.
tools: tools.yaml
env: {CLINIC_URL: "https://clinic.example", CLINIC_SECRET: not-a-real-secret}
call: {from_number: "+15550100"}

steps:
  - about: a search survives a passing failure
    invoke: search_appointments
    arguments: {date: "2030-01-31"}
    faults: [{status: 500}]
    answer:
      body: {slots: ["2030-01-31T09:00", "2030-01-31T11:30", "2030-01-31T15:00"]}
    expect:
      requests:
        - {method: POST, path: /appointments/search}
        - {body: {args: {date: "2030-01-31"}}}
      output: {slots: ["2030-01-31T09:00", "2030-01-31T11:30", "2030-01-31T15:00"]}

  - about: a vague date is not sent
    invoke: search_appointments
    arguments: {date: next Tuesday}
    expect: {error: invalid_arguments, requests: []}

  - about: a booking goes through though the caller interrupts
    invoke: book_appointment
    arguments: {slot: "2030-01-31T11:30", name: Sam}
    interrupt: true
    answer:
      body: {booking: {number: A1}}
    expect:
      requests:
        - body: {args: {slot: "2030-01-31T11:30", phone: "+15550100"}}
      vars: {confirmation: A1}

  - about: asking again books nothing more
    invoke: book_appointment
    arguments: {slot: "2030-01-31T11:30", name: Sam}
    expect:
      replayed: true
      requests: []
      output: {already_done: true, result: {booking: {number: A1}}}

  - about: a slow cancellation still succeeds
    invoke: cancel_appointment
    arguments: {number: A1}
    faults: [{slow_ms: 200}]
    answer:
      body: {booking: {number: A1, cancelled: true}}
    expect:
      output: {booking: {cancelled: true}}

  - about: a booking whose answer is lost is in doubt, and is not retried
    invoke: book_appointment
    arguments: {slot: "2030-01-31T15:00", name: Sam}
    faults: [dropped]
    answer:
      body: {booking: {number: A2}}
    expect:
      status: unknown
      error: connection_lost
      requests: [{path: /appointments/book}]
