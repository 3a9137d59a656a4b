print('{"followup_message": "Noted."}')
