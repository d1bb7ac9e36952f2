tools: tools.yaml
env: {CAL_API_KEY: not-a-real-key}
steps:
  - invoke: find_slots
    turn: 1
    arguments: {start: "2099-01-05", end: "2099-01-06"}
    answer:
      body: {status: success, data: {"2099-01-05": [{start: "2099-01-05T09:00:00.000-05:00"}]}}
    expect:
      requests:
        - path: /v2/slots
          query: {eventTypeId: "123", start: "2099-01-05", end: "2099-01-06"}
          headers: {cal-api-version: "2024-09-04"}

  - about: a time that was not offered is not booked
    invoke: book
    turn: 2
    arguments: {start: "2099-01-05T10:00", name: Sam, email: sam@example.com}
    expect: {error: not_allowed, requests: []}

  - about: the caller is asked first
    invoke: book
    turn: 3
    arguments: &booking {start: "2099-01-05T09:00", name: Sam, email: sam@example.com}
    expect: {error: needs_confirmation, requests: []}

  - about: and the time is then sent in UTC
    invoke: book
    turn: 4
    arguments: *booking
    answer:
      status: 201
      body: {status: success, data: {uid: b7Xq, start: "2099-01-05T14:00:00.000Z", status: accepted}}
    expect:
      requests:
        - path: /v2/bookings
          headers: {cal-api-version: "2026-02-25"}
          body: {eventTypeId: 123, start: "2099-01-05T14:00:00Z", attendee: {name: Sam, email: sam@example.com}}

  - about: someone else's booking cannot be cancelled
    invoke: cancel
    turn: 5
    arguments: {uid: another}
    expect: {error: not_allowed, requests: []}

  - invoke: cancel
    turn: 6
    arguments: {uid: b7Xq}
    answer:
      body: {status: success, data: {uid: b7Xq, status: cancelled}}
    expect:
      requests: [{method: POST, path: /v2/bookings/b7Xq/cancel}]
