# Two calls to that agent, against canned answers: midcall test agent-scenario.yaml
tools: agent.yaml
env: {CLINIC_URL: "https://clinic.example", CLINIC_TOKEN: not-a-real-token}
now: 2030-01-31T08:00:00-06:00
call: {from_number: "+15550100"}
answers:
  recognise_caller: &ann {body: {patients: [{id: 17, first_name: Ann}]}}
  verify_caller: *ann
  find_slots: {body: {slots: ["2030-01-31T15:00:00Z", "2030-01-31T17:30:00Z"]}}
  list_bookings: {body: {bookings: [{number: A1, start: "2030-01-31T17:30:00Z"}]}}
  write_summary: {}
steps:
  - {invoke: verify_caller, turn: 1, arguments: {born: "1980-03-04"}}
  - {invoke: find_slots, turn: 2, arguments: {date: "2030-01-31"}}
  - about: a slot that the model made up is not booked
    invoke: book
    arguments: {start: "2030-01-31T10:30"}
    expect: {guard: from, requests: []}
  - about: nor is one that begins in an hour
    invoke: book
    arguments: {start: "2030-01-31T09:00"}
    expect: {guard: rules, requests: []}
  - about: the caller is asked first
    invoke: book
    turn: 3
    arguments: {start: "2030-01-31T11:30"}
    expect:
      guard: confirm
      output: {error: {say: "Shall I book Thursday, January 31, 2030 at 11:30 AM?"}}
  - about: after a yes it is sent, and its lost answer is looked up
    invoke: book
    turn: 4
    arguments: {start: "2030-01-31T11:30"}
    answer: {}
    faults: [dropped]
    expect:
      requests: [{path: /patients/17/bookings, body: {start: "2030-01-31T17:30:00Z"}}]
      vars: {confirmation: A1}
  - about: the caller rings back
    call: {from_number: "+15550100"}
    invoke: verify_caller
    arguments: {born: "1980-03-04"}
  - about: and is not booked again
    invoke: book
    arguments: {start: "2030-01-31T11:30"}
    expect: {requests: [], output: {already_done: true, earlier_call: true}}
