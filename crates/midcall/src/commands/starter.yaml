# Tools for a voice agent. `midcall check` reports mistakes in this file, and a running server reloads it.
# midcall reaches only public addresses, so while the URLs point at this machine, commands need `--allow localhost`.
# `midcall schema` prints a JSON Schema with which an editor can complete these fields.

timezone: UTC # where your business is, such as America/Chicago

# What every tool has, unless it says otherwise.
defaults:
  # Signs each request, so that your server can tell it from a stranger's. This one was made for trying things out.
  # Before you share the file, keep a new one in the environment and write:  secret: ${TOOL_SECRET}
  secret: GENERATED_SECRET
  execution:
    timeout_ms: 8000 # for all attempts together: a caller will not wait longer
    retry: transient # try again only where that may help and cannot double a write

tools:
  # The model sees `name`, `description` and `parameters`, and nothing else.
  - name: search_appointments
    description: List the free appointment slots on a day. Today is {{weekday}} {{today}}
    url: http://localhost:7401/appointments # where `midcall listen` is. Put your own server here
    method: GET # a GET is a read: it is retried, and dropped if the caller interrupts
    parameters:
      type: object
      properties:
        date: {type: string, format: date, description: The day as YYYY-MM-DD}
      required: [date]
    guard: # what must hold before anything is sent. A refusal tells the model what to do instead
      rules:
        - check: args.date >= vars.today
          message: That day has passed. Today is {{today}}.

  - name: book_appointment
    description: Book a free slot for the caller
    url: http://localhost:7401/appointments
    method: POST # the body is {"name", "args", "call"}. For the arguments alone, add:  args_only: true
    effect: once # however often the model asks, and whoever interrupts, it is sent once
    identity: [slot] # what makes two bookings the same
    undone_by: [] # the tools that reverse it, such as cancel_appointment
    parameters:
      type: object
      properties:
        slot: {type: string, description: A slot exactly as search_appointments gave it}
        phone: {type: string, const: "{{from_number|unknown}}"} # hidden from the model, and filled in from the call
      required: [slot]
    guard:
      at_most: 3 # in one call
      # Once your own server gives the slots, and an agent runs the call, add these two:
      # from: {slot: {tool: search_appointments, path: slots}} # only a slot that was offered
      # confirm: Shall I book {slot}? # only after the caller has had a turn to say no
    response_vars: # kept from the answer, for later tools and prompts as {{confirmation}}
      - {name: confirmation, json_path: booking.number}
    execution:
      speak_during: {enabled: true, text: One moment while I book that.}
