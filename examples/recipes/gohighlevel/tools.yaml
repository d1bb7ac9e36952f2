# GoHighLevel's API v2, with a private integration's token in GHL_TOKEN. Start each call with the variables `location_id`
# and `calendar_id`.
timezone: America/New_York
defaults:
  profile: plain
  auth: {type: bearer, token: "${GHL_TOKEN}"}
  headers: {Version: "2021-04-15"}
  execution: {timeout_ms: 8000}
tools:
  - name: save_caller
    description: Find or make the caller's contact. Do this before booking
    url: https://services.leadconnectorhq.com/contacts/upsert
    headers: {Version: "2021-07-28"}
    effect: idempotent
    parameters:
      type: object
      properties:
        name: {type: string}
        phone: {type: string, const: "{{from_number}}"}
        locationId: {type: string, const: "{{location_id}}"}
      required: [name]
    response: {select: [new]}
    response_vars: [{name: contact_id, json_path: contact.id}]

  - name: find_slots
    description: Free appointments between two times, at most 31 days apart. Today is {{weekday}}, {{today}}.
    method: GET
    url: https://services.leadconnectorhq.com/calendars/{{calendar_id}}/free-slots
    times: unix_ms
    parameters:
      type: object
      properties:
        startDate: {type: string, format: date-time}
        endDate: {type: string, format: date-time}
      required: [startDate, endDate]

  - name: book
    description: Book one of the free appointments
    url: https://services.leadconnectorhq.com/calendars/events/appointments
    times: utc
    effect: once
    identity: [startTime]
    undone_by: []
    parameters:
      type: object
      properties:
        startTime: {type: string, format: date-time}
      required: [startTime]
    request:
      body: {calendarId: "{{calendar_id}}", locationId: "{{location_id}}", contactId: "{{contact_id}}"}
    response: {select: [id, startTime, appointmentStatus]}
    guard:
      after: [save_caller]
      at_most: 3
      from:
        startTime: {tool: find_slots, path: "$.*.slots[*]"}
      confirm: Shall I book {startTime}?
