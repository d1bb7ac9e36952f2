# No token is fetched, but the key must be a real one: GOOGLE_PRIVATE_KEY=$(openssl genrsa 2048)
tools: tools.yaml
env: {GOOGLE_CLIENT_EMAIL: agent@project.example}
call: {from_number: "+15550100", vars: {calendar: desk@clinic.example}}
steps:
  - about: a calendar that is not shared is a failure, and not a free day
    invoke: find_busy
    turn: 1
    arguments: &morning {start: "2099-01-05T09:00", end: "2099-01-05T12:00"}
    answer:
      body: {calendars: {desk@clinic.example: {busy: [], errors: [{domain: global, reason: notFound}]}}}
    expect: {error: http_error}

  - invoke: find_busy
    turn: 2
    arguments: *morning
    answer:
      body:
        timeMin: "2099-01-05T14:00:00.000Z"
        timeMax: "2099-01-05T17:00:00.000Z"
        calendars: {desk@clinic.example: {busy: [{start: "2099-01-05T14:00:00Z", end: "2099-01-05T15:00:00Z"}]}}
    expect:
      requests:
        - body: {timeMin: "2099-01-05T14:00:00Z", timeMax: "2099-01-05T17:00:00Z", items: [{id: desk@clinic.example}]}

  - about: a time that overlaps another is not booked
    invoke: book
    turn: 3
    arguments: {start: "2099-01-05T09:30", end: "2099-01-05T10:30", name: Sam}
    expect: {error: not_allowed, requests: []}

  - about: nor is one outside the search
    invoke: book
    turn: 4
    arguments: {start: "2099-01-05T15:00", end: "2099-01-05T16:00", name: Sam}
    expect: {error: not_allowed, requests: []}

  - invoke: book
    turn: 5
    arguments: &booking {start: "2099-01-05T10:00", end: "2099-01-05T11:00", name: Sam}
    expect: {error: needs_confirmation, requests: []}

  - invoke: book
    turn: 6
    arguments: *booking
    answer:
      body: {id: e41, start: {dateTime: "2099-01-05T15:00:00Z"}, end: {dateTime: "2099-01-05T16:00:00Z"}}
    expect:
      requests:
        - path: /calendar/v3/calendars/desk%40clinic.example/events
          body: {summary: "Sam, +15550100", start: {dateTime: "2099-01-05T15:00:00Z"}, end: {dateTime: "2099-01-05T16:00:00Z"}}

  - invoke: cancel
    turn: 7
    arguments: {id: e41}
    answer: {status: 204}
    expect:
      requests: [{method: DELETE, path: /calendar/v3/calendars/desk%40clinic.example/events/e41}]
