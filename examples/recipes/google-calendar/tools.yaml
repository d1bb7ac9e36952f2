# Google Calendar, as a service account. Share the calendar with GOOGLE_CLIENT_EMAIL, and start each call with its id in
# the variable `calendar`. GOOGLE_CLIENT_EMAIL and GOOGLE_PRIVATE_KEY are two fields of the account's JSON key.
timezone: America/New_York
defaults:
  profile: plain
  times: utc
  auth:
    type: jwt_bearer
    token_url: https://oauth2.googleapis.com/token
    issuer: ${GOOGLE_CLIENT_EMAIL}
    private_key: ${GOOGLE_PRIVATE_KEY}
    scope: https://www.googleapis.com/auth/calendar.events https://www.googleapis.com/auth/calendar.freebusy
  execution: {timeout_ms: 8000}
tools:
  - name: find_busy
    description: When the calendar is busy between two times. Today is {{weekday}}, {{today}}.
    url: https://www.googleapis.com/calendar/v3/freeBusy
    effect: read
    parameters:
      type: object
      properties: &span
        start: {type: string, format: date-time}
        end: {type: string, format: date-time}
      required: [start, end]
    request:
      body: {timeMin: "{start}", timeMax: "{end}", items: [{id: "{{calendar}}"}]}
    response:
      select: ["$.calendars.*.busy"]
      # A calendar that cannot be read is answered with 200, and as never busy.
      fail_when: [{path: "$.calendars.*.errors"}]

  - name: book
    description: Book a time that find_busy has just shown to be free
    url: https://www.googleapis.com/calendar/v3/calendars/{{calendar}}/events
    effect: once
    identity: [start]
    undone_by: [{tool: cancel, by: [id]}]
    parameters:
      type: object
      properties:
        <<: *span
        name: {type: string}
      required: [start, end, name]
    request:
      body:
        summary: "{name}, {{from_number|no number}}"
        start: {dateTime: "{start}"}
        end: {dateTime: "{end}"}
    response: {select: [id, start, end]}
    guard:
      # Google lets events overlap, so the latest search must cover this time and show nothing in it.
      after: [find_busy]
      rules:
        - check: >-
            [results.find_busy[size(results.find_busy) - 1].body].all(found,
              timestamp(found.timeMin) <= timestamp(args.start) && timestamp(args.end) <= timestamp(found.timeMax)
              && found.calendars.all(id, found.calendars[id].busy.all(busy,
                timestamp(busy.end) <= timestamp(args.start) || timestamp(args.end) <= timestamp(busy.start))))
          message: That time is not known to be free. Use find_busy, and offer a free one.
      confirm: Shall I book {start} for {name}?

  - name: cancel
    description: Cancel an appointment that was booked in this call
    method: DELETE
    url: https://www.googleapis.com/calendar/v3/calendars/{{calendar}}/events/{id}
    parameters:
      type: object
      properties:
        id: {type: string}
      required: [id]
    guard:
      from:
        id: {tool: book, path: id}
