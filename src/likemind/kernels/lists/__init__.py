"""From scores to lists, and the forms that scores take."""
