"""Where does the measurement error come from?"""
