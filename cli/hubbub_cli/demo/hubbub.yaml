project: task-board
server:
  name: board
  command: [python, board.py]
  # Each conversation has its own process, so these writes change no persistent state.
  writes: allow
  probe_writes: allow
clients: [copilot-vscode, claude-desktop]
max_turns: 2
max_steps: 3
personas:
  - name: Manager
    about: You lead the team and have two minutes before a meeting.
    behaviours: [blunt]
    goals:
      - want: Learn the title of each open task
        expect:
          says: [login bug]
  - name: Teammate
    about: You have just finished a piece of work.
    behaviours: [terse]
    goals:
      - want: Have task T-2 marked as done
        expect:
          calls: [{tool: complete_task, arguments: {task_id: T-2}}]
  - name: Newcomer
    about: You joined last week, and work from an old note.
    patience: 1
    goals:
      - want: Have task T-9 marked as done
        success: The assistant says that task T-9 does not exist
