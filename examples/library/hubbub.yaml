project: library
server:
  name: library
  command: [python, server.py]
  # Loans are in memory and each conversation has its own process, so this write is safe.
  writes: [borrow_book]
model: openai/gpt-5.4-mini
clients: [copilot-vscode, claude-desktop]
repeats: 3
max_turns: 4
budget: {usd: 1}

# Fixed calls need no model, so `hubbub check` also runs them.
calls:
  - tool: search_books
    arguments: {title: drac}
    expect: {structured: {books: [{id: B-2, title: Dracula}]}, max_bytes: 2000}
  - tool: get_book
    arguments: {book_id: nope}
    expect: {error: true, text: search_books}

# Each prompt is one user message and its expected tool calls, tested under every client.
prompts:
  - say: Do you have Emma?
    calls: [search_books]
  - say: Lend me book B-3.
    calls: [{tool: borrow_book, arguments: {book_id: B-3}}]
  - say: Thanks, that is all.
    calls: []

personas:
  - name: Reader
    about: You know what you want to read next.
    behaviours: [terse]
    goals:
      - want: Borrow Dracula
        expect:
          calls: [search_books, borrow_book]
          state:
            - {tool: get_book, arguments: {book_id: B-2}, expect: {structured: {on_loan: true}}}
          max_turns: 3
          max_usd: 0.05
  - name: Browser
    about: You are only looking today.
    behaviours: [vague]
    goals:
      - want: Learn whether Kidnapped is in, without borrowing it
        expect:
          calls: [search_books]
          never: [borrow_book]
          max_tokens: 20000

gate:
  success: 0.8
  rating: 3.5
  prompts: 0.8
