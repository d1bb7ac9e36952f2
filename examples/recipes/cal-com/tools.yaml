# Cal.com's API v2. Set CAL_API_KEY, and put your own event type's id and time zone below.
timezone: America/New_York
defaults:
  profile: plain
  times: utc
  auth: {type: bearer, token: "${CAL_API_KEY}"}
  headers: {cal-api-version: "2026-02-25"}
  execution: {timeout_ms: 8000}
tools:
  - name: find_slots
    description: Free appointments between two days. Today is {{weekday}}, {{today}}.
    method: GET
    url: https://api.cal.com/v2/slots?eventTypeId=123&timeZone=America/New_York
    headers: {cal-api-version: "2024-09-04"}
    parameters:
      type: object
      properties:
        start: {type: string, format: date}
        end: {type: string, format: date}
      required: [start, end]

  - name: book
    description: Book one of the free appointments
    url: https://api.cal.com/v2/bookings
    effect: once
    identity: [start]
    undone_by: [{tool: cancel, by: [uid]}]
    parameters:
      type: object
      properties:
        start: {type: string, format: date-time}
        name: {type: string}
        email: {type: string, format: email}
      required: [start, name, email]
    request:
      body:
        eventTypeId: 123
        attendee: {name: "{name}", email: "{email}", timeZone: America/New_York}
    response: {select: [data.uid, data.start, data.status]}
    guard:
      from:
        start: {tool: find_slots, path: "$.data.*[*].start"}
      confirm: Shall I book {start} for {name}?

  - name: cancel
    description: Cancel an appointment that was booked in this call
    url: https://api.cal.com/v2/bookings/{uid}/cancel
    effect: idempotent
    parameters:
      type: object
      properties:
        uid: {type: string}
      required: [uid]
    request:
      body: {cancellationReason: Cancelled by phone}
    response: {select: [data.status]}
    guard:
      from:
        uid: {tool: book, path: data.uid}
