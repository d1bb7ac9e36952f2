tools: tools.yaml
env: {TWILIO_ACCOUNT_SID: AC-not-a-real-account, TWILIO_AUTH_TOKEN: not-a-real-token}
call: {from_number: "+15550100", to_number: "+15550199"}
answers:
  text_caller: {status: 201, body: {sid: SM1, status: queued}}
steps:
  - invoke: text_caller
    arguments: {text: Monday at 9 & bring ID}
    expect:
      requests:
        - path: /2010-04-01/Accounts/AC-not-a-real-account/Messages.json
          body: Body=Monday%20at%209%20%26%20bring%20ID&From=%2B15550199&To=%2B15550100
      output: {status: queued}

  - about: the same text is not sent twice
    invoke: text_caller
    arguments: {text: Monday at 9 & bring ID}
    expect: {replayed: true, requests: []}

  - invoke: text_caller
    arguments: {text: Parking is at the back}

  - about: a call sends two at most
    invoke: text_caller
    arguments: {text: One more thing}
    expect: {error: not_allowed, requests: []}
