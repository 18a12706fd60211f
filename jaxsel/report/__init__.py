"""Results for people and programs: text, HTML, figures, Markdown, LaTeX, CSV and JSON."""
