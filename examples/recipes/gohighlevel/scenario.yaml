tools: tools.yaml
env: {GHL_TOKEN: not-a-real-token}
call: {from_number: "+15550100", vars: {location_id: loc1, calendar_id: cal1}}
steps:
  - about: the search goes out in milliseconds
    invoke: find_slots
    turn: 1
    arguments: {startDate: "2099-01-05T00:00", endDate: "2099-01-06T00:00"}
    answer:
      body: {"2099-01-05": {slots: ["2099-01-05T10:00:00-05:00"]}}
    expect:
      requests: [{path: /calendars/cal1/free-slots, query: {startDate: "4071272400000", endDate: "4071358800000"}}]

  - invoke: save_caller
    turn: 2
    arguments: {name: Sam}
    answer:
      body: {new: true, contact: {id: con1}}
    expect:
      requests: [{headers: {version: "2021-07-28"}, body: {name: Sam, phone: "+15550100", locationId: loc1}}]
      vars: {contact_id: con1}

  - about: a time that was not offered is not booked
    invoke: book
    turn: 3
    arguments: {startTime: "2099-01-05T11:00"}
    expect: {error: not_allowed, requests: []}

  - invoke: book
    turn: 4
    arguments: &booking {startTime: "2099-01-05T10:00"}
    expect: {error: needs_confirmation, requests: []}

  - invoke: book
    turn: 5
    arguments: *booking
    answer:
      body: {id: app1, startTime: "2099-01-05T10:00:00-05:00", appointmentStatus: confirmed}
    expect:
      requests:
        - headers: {version: "2021-04-15"}
          body: {calendarId: cal1, locationId: loc1, contactId: con1, startTime: "2099-01-05T15:00:00Z"}

  - about: asking again books nothing more
    invoke: book
    turn: 6
    arguments: *booking
    expect: {replayed: true, requests: []}
