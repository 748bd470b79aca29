"""What `import hansa` offers."""
