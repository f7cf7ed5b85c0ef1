"""What a fit returns: tables and reports, built when they are first asked for."""
