"""An example MCP server for a lending library. Loans are stored in memory."""

from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

READ_ANNOTATIONS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
WRITE_ANNOTATIONS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
BookId = Annotated[str, Field(description="A book's id from search_books, such as B-1.")]


class Book(BaseModel):
    id: str
    title: str
    on_loan: bool = False


class SearchResult(BaseModel):
    books: list[Book]


server = MCPServer("library", version="1.0.0", log_level="CRITICAL")
TITLES = ("Emma", "Dracula", "Kidnapped")
books_by_id = {f"B-{number}": Book(id=f"B-{number}", title=title) for number, title in enumerate(TITLES, 1)}


@server.tool(annotations=READ_ANNOTATIONS)
def search_books(title: Annotated[str, Field(description="A part of the title.")]) -> SearchResult:
    """Find books by their title, with each one's id and whether it is on loan."""
    return SearchResult(books=[book for book in books_by_id.values() if title.casefold() in book.title.casefold()])


@server.tool(annotations=READ_ANNOTATIONS)
def get_book(book_id: BookId) -> Book:
    """Get one book by its id."""
    if book_id not in books_by_id:
        raise ToolError(f"No book has the book_id {book_id!r}. Call search_books to find it.")
    return books_by_id[book_id]


@server.tool(annotations=WRITE_ANNOTATIONS)
def borrow_book(book_id: BookId) -> Book:
    """Lend a book to the user. Call it only when they ask to borrow one."""
    book = get_book(book_id)
    if book.on_loan:
        raise ToolError(f"{book.title} is on loan already. Call search_books to find another.")
    book.on_loan = True
    return book


if __name__ == "__main__":
    server.run()
