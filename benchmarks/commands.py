"""The time and memory of each subcommand, including start-up."""

from benchmarks.environment import HUBBUB_COMMAND, STORE_COMMAND


def measure_commands(environment):
    """Wall time and peak memory of each command, on small and large inputs."""

    def measure_subcommand(title, *arguments):
        usage = environment.measure_command(*HUBBUB_COMMAND, *arguments, expected_statuses=(0, 1, 3))
        return f"{title}: {usage.wall_seconds:.2f} s, {usage.peak_megabytes} MB"

    environment.start_model("--varied")
    environment.measure_command(*HUBBUB_COMMAND, "migrate")
    yield measure_subcommand("--help", "--help")
    for tool_count in (12, 500, 5000):
        yield measure_subcommand(
            f"check, {tool_count} tools, all clients",
            "check",
            "--clients=all",
            "--",
            *STORE_COMMAND,
            f"--tools={tool_count - 7}",
        )
    store, output_path = environment.start_store_server(), environment.directory / "out"
    for conversation_count in (20, 5000):
        project = f"store-{conversation_count}"
        suite = environment.write_suite(store, project=project, repeats=conversation_count, concurrency=50)
        yield measure_subcommand(f"run, {conversation_count} conversations", "run", suite)
        yield measure_subcommand(
            "  with every report",
            "run",
            suite,
            *(f"--{kind}={output_path}.{kind}" for kind in ("json", "junit", "html")),
        )
        yield measure_subcommand("  show", "show", f"{project}/1")
        yield measure_subcommand("  compare", "compare", f"{project}/1", f"{project}/2")
        yield measure_subcommand("  analyse", "analyse", f"{project}/1")
        for export_format in ("jsonl", "otlp"):
            yield measure_subcommand(
                f"  export {export_format}",
                "export",
                f"{project}/1",
                f"--format={export_format}",
                f"--output={output_path}",
            )
